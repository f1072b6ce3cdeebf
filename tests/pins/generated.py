"""Seeded projects, with indexes of their own: requirements files, and uv workspaces."""

import hashlib
import random
from pathlib import Path

import tomlkit

from support import build_wheel

NAMES = [f"pm-{letter}" for letter in "abcdef"]
MARKERS = ["os_name == 'posix'", "os_name == 'nt'", "python_version >= '3.10'"]
PLACES = ("default", "one", "two", "links")


def publish(folder, name, version, requires=(), *, flat=False, hashed=True):
    """Adds a wheel to a simple index in a folder, or to a flat folder."""
    place = Path(folder) if flat else Path(folder, name)
    place.mkdir(parents=True, exist_ok=True)
    wheel = build_wheel(place, name, version, {f"{name.replace('-', '_')}.py": ""}, requires)
    if not flat:
        digest = f"#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}" * hashed
        with (place / "index.html").open("a") as page:
            page.write(f'<a href="{wheel.name.replace("+", "%2B")}{digest}">{wheel.name}</a>\n')
    return wheel


def publish_ours(folder, **options):
    """Empty wheels in the place of what pinmatrix adds, so that no network is needed."""
    for name, version in [("numpy", "1.26.4"), ("numpy", "2.3"), ("pytest", "9")]:
        publish(folder, name, version, **options)
    publish(folder, "pytest-xdist", "3.8", ["pytest"], **options)


class Case(random.Random):
    """A version's label tells its place. All of a package's versions have the same dependencies,
    so that one answer is best, and two right resolvers cannot differ."""

    def build(self, folder):
        self.folder = folder
        publish_ours(folder / "default")
        for position, name in enumerate(NAMES):
            later = NAMES[position + 1 :]
            requires = [self.pin(each, extras=False) for each in later if self.chance(0.25)]
            if later:
                requires.append(f"{self.choice(later)} ; extra == 'more'\nProvides-Extra: more")
            for place in PLACES:
                hashed = self.chance(0.7)
                for version in ("1", "2", "3", "4rc1"):
                    # Every limit allows 2, so that few cases end in a refusal.
                    if self.chance(0.9 if place == "default" else 0.5) or version == "2":
                        label = "" if place == "default" else f"+{place}"
                        options = {"flat": place == "links", "hashed": hashed}
                        publish(folder / place, name, version + label, requires, **options)
        return self

    def chance(self, probability):
        return self.random() < probability

    def url(self, place):
        (self.folder / place).mkdir(exist_ok=True)
        return (self.folder / place).as_uri()

    def limit(self, name):
        return name + self.choice(["", "", ">=1", ">=2", "<3", "<3,>=1", "!=3", "==2"])

    def pin(self, name, extras=True):
        text = self.limit(name)
        if extras and self.chance(0.25):
            text = text.replace(name, f"{name}[more]")
        return text + f" ; {self.choice(MARKERS)}" * self.chance(0.2)


class Requirements(Case):
    def write(self):
        """The project's folder. Its group `g` is req/main.txt."""
        root = self.folder / "project"
        (root / "req/more").mkdir(parents=True)
        (root / "pyproject.toml").write_text(
            '[tool.pinmatrix.groups.g]\nrequirements = ["req/main.txt"]\n'
        )
        self.url("links")
        pins = [self.pin(name) for name in self.sample(NAMES, self.randint(2, 4))]
        main, included, limits = [self.spelt(pins[0])], [], []
        for pin in pins[1:]:
            self.choice([main, main, included]).append(self.spelt(pin))
        limits += [self.limit(name) for name in self.sample(NAMES, 2)]
        if included:
            self.choice([main, main, limits]).append(self.option("-r", "{req}more/included.txt"))
        if self.chance(0.6):
            main.append(self.option("-c", "limits.txt"))
        self.options = self.option_lines()
        for line in self.options:
            lines = self.choice([main, main, main, included, limits])
            lines.insert(self.randint(0, len(lines)), line)
        if self.chance(0.15):
            main[main.index(next(e for e in main if e.lower().startswith("pm")))] += (
                f" --index-url {self.url('two')}"
            )
        self.save(root / "req/main.txt", main)
        self.save(root / "req/limits.txt", limits)
        self.save(root / "req/more/included.txt", included, up="../")
        return root

    def freeze(self, root, files):
        """Turns the group into what pip-compile writes. `files` has each pin's hash."""
        lines = [f"{pin} \\\n    --hash=sha256:{digest}\n    # via x" for pin, digest in files]
        self.save(root / "req/main.txt", [*self.options, "--require-hashes", *lines])

    def option(self, name, value):
        long = {"-r": "--requirement", "-c": "--constraint", "-i": "--index-url"}
        long["-f"] = "--find-links"
        name = long.get(name, name) if self.chance(0.5) else name
        joints = [" ", "  ", " \\\n    ", *(["=", "=\\\n"] if name.startswith("--") else [""])]
        return name + self.choice(joints) + self.choice([value, value, f'"{value}"'])

    def option_lines(self):
        links = self.choice(["{req}../../links", self.url("links")])
        offered = {
            self.option("--extra-index-url", self.url("one")): 0.5,
            self.option("--extra-index-url", self.url("two")): 0.25,
            self.option("-i", self.url("two")): 0.2,
            self.option("-f", links): 0.4,
            "--pre": 0.2,
            "--prefer-binary": 0.2,
            self.option("--only-binary", self.choice([":all:", "pm-a,pm-b"])): 0.15,
        }
        chosen = [option for option, chance in offered.items() if self.chance(chance)]
        if any("links" in option for option in chosen) and self.chance(0.25):
            chosen.append("--no-index")
        self.shuffle(chosen)
        lines = []
        for option in chosen:
            if lines and self.chance(0.5):
                lines[-1] += f" {option}"
            else:
                lines.append(option)
        return lines

    def spelt(self, pin):
        if self.chance(0.3):
            pin = pin[:4].upper().replace("-", self.choice("_.-")) + pin[4:]
        joint = self.choice(["", "", " ", "\\\n", " \\\n  "])
        return pin.replace(">=", f"{joint}>=", 1).replace("<3", f"{joint}<3", 1)

    def save(self, file, lines, up=""):
        text = ""
        for line in lines:
            text += self.choice(["", "", "\n", "# -r none.txt\n", "  \t\n"])
            text += line.replace("{req}", up) + self.choice(["", "", "  # why", " "]) + "\n"
        text = text.replace("\n", self.choice(["\n", "\n", "\r\n"]))
        file.write_bytes(text.encode(self.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])))


class Workspace(Case):
    def write(self):
        """The folder of the member `app`, which needs the member `lib`. Its group is `g`."""
        root = self.folder / "workspace"
        self.follows_uv_lock = self.chance(0.35)
        names = self.sample(NAMES, 5)
        app = self.project("app", [*map(self.pin, names[:2]), "lib"])
        lib = self.project("lib", [self.pin(names[2])])
        top = self.project("top", []) if self.chance(0.5) else {"tool": {"uv": {}}}
        members = {"packages/app": app, "packages/lib": lib}
        if self.follows_uv_lock:  # Only uv.lock knows of what the group does not need.
            members["packages/other"] = self.project("other", [self.limit(names[0])])
        uv = top["tool"]["uv"]
        uv["workspace"] = {"members": self.choice([["packages/*"], list(members)])}
        self.choice([top, app])["tool"]["uv"]["sources"] = {"lib": {"workspace": True}}
        settings = self.settings(uv, names)
        for name, user in [(names[0], app), (names[2], lib), (names[3], top)]:
            if self.chance(0.55):
                self.source(name, self.choice([top, top, user]), top, settings)
        app["project"]["optional-dependencies"] = {"gpu": [self.pin(names[4])]}
        group = {"extras": ["gpu"], "uv-lock": self.follows_uv_lock}
        app["tool"]["pinmatrix"] = {"groups": {"g": group}}
        if self.chance(0.2):  # uv takes no settings from a member.
            app["tool"]["uv"]["constraint-dependencies"] = [f"{names[1]}<2"]
        root.mkdir()
        if self.chance(0.25):
            (root / "uv.toml").write_text(tomlkit.dumps(settings))
            uv["index"] = [each for each in settings["index"] if each.get("explicit")]
        else:
            uv |= settings
        for path, document in {".": top, **members}.items():
            (root / path).mkdir(parents=True, exist_ok=True)
            (root / path / "pyproject.toml").write_text(tomlkit.dumps(document))
        return root / "packages/app"

    def project(self, name, dependencies):
        table = {"name": name, "version": "1", "requires-python": ">=3.11"}
        return {"project": {**table, "dependencies": dependencies}, "tool": {"uv": {}}}

    def settings(self, uv, names):
        for key in ("constraint-dependencies", "override-dependencies"):
            if self.chance(0.4):
                uv[key] = [self.limit(self.choice(names))]
        self.url("links")
        offered = {
            "resolution": (self.choice(["lowest-direct", "lowest"]), 0.25),
            "prerelease": ("allow", 0.15),
            "find-links": (["../links"], 0.25),
            "index-strategy": ("unsafe-best-match", 0.25),
        }
        settings = {key: value for key, (value, chance) in offered.items() if self.chance(chance)}
        general = {"name": "general", "url": self.choice([self.url("two"), "../two"])}
        return settings | {"index": [general] if self.chance(0.3) else []}

    def source(self, name, document, top, settings):
        place = self.choice(["one", "one", "links"])
        uv = document["tool"]["uv"]
        uv.setdefault("sources", {})[name] = {"index": place}
        is_own = document is not top and self.chance(0.5)
        indexes = uv.setdefault("index", []) if is_own else settings["index"]
        # uv takes a member's relative address from the current folder.
        url = self.url(place) if is_own or self.chance(0.5) else f"../{place}"
        if all(each["name"] != place for each in indexes):
            indexes.append({"name": place, "url": url, "explicit": True})
            indexes[-1] |= {"format": "flat"} if place == "links" else {}

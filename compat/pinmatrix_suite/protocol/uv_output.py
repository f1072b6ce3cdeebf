"""Makes what uv says fit to show."""

import re
from collections.abc import Mapping

_LOGIN = r"(?<=://)(?!git@)([^/\s]*|[^/\s:@]+:(?!\d+/)[^\s@]*)@"


def redacted(text: str, secrets: Mapping[str, str] | None = None) -> str:
    """The text without the credentials in its addresses. `secrets` are variables used in them."""

    def without_secrets(address: re.Match[str]) -> str:
        text = address[0]
        for name, value in (secrets or {}).items():
            text = text.replace(value, f"${{{name}}}")
        return text

    text = re.sub(_LOGIN, "", text)
    text = re.sub(r"(://[^\s?]*\?)[^\s`)#\"]+", r"\1****", text)
    return re.sub(r"://\S+", without_secrets, text) if secrets else text


def summary(output: str) -> str:
    """uv's error and its chain of causes, on one line."""
    start = re.search(r"^\s*(error:|\u00d7)", output, re.MULTILINE)
    text = output[start.end() :] if start else output[-600:]
    text = re.split(r"^\s*(?:hint|help):", text, flags=re.MULTILINE)[0]
    text = re.sub(r"\s*\n\s*([\u251c\u2570]\u2500\u25b6|Caused by:|cause:)", ":", text)
    text = re.sub(r": error sending request for url \(\S*\)(: client error \(\w+\))?", "", text)
    return " ".join(text.replace("\u2502", " ").split())[:900] or "uv gave no reason"


def access_hint(output: str, named: Mapping[str, str]) -> str:
    """What to do, if an address could not be reached or refused uv. `named` has index addresses."""
    found = re.search(r"index (?:URL )?\((\S+)\)|(\w+://[^\s`)]+)", output.partition("error:")[2])
    address = (found[1] or found[2]).rstrip(":") if found else ""
    named = {name: redacted(url) for name, url in named.items()}
    within = [n for n, url in named.items() if f"{address}/".startswith(url.rstrip("/") + "/")]
    name = max(within, key=lambda each: len(named[each]), default="")
    what = f"the index `{name}`" if name else "/".join(address.split("/")[:3]) or "the index"
    if re.search(r"\b(401 Unauthorized|403 Forbidden)|Missing credentials", output):
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
        where = f"{prefix}_USERNAME and {prefix}_PASSWORD" if name else "its address"
        return f"{what} refused the request: give its credentials in ~/.netrc, or in {where}"
    if re.search(r"network was disabled|Network connectivity is disabled", output):
        return "uv is offline, and its cache lacks this: unset UV_OFFLINE"
    if re.search(r"Failed to fetch|error sending request|Git operation failed|\(\d{3} \w", output):
        mirror = f"set UV_INDEX={name}=URL to use a mirror"
        other = "put a mirror in its place (UV_DEFAULT_INDEX, for the default index)"
        advice = f"check the network and any proxy, or {mirror if name else other}"
        return f"{what} cannot be reached: {advice}"
    return ""

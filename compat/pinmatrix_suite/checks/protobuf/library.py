"""How to tell a package whose messages were generated for another protobuf."""

import re
from collections.abc import Sequence

from pinmatrix_suite.library import Explanation, Failure, Library

_TOO_OLD = re.compile(r"Descriptors cannot (not )?be created directly")
_TOO_NEW = re.compile(r"cannot import name '(builder|runtime_version)' from 'google\.protobuf")
_VERSIONS = re.compile(r"gencode (\d+\.\d+)\S* runtime")


class Protobuf(Library):
    name = "google.protobuf"
    distributions = ("protobuf",)
    only_if_pinned = True

    def modules_of(self, files: Sequence[str]) -> list[str]:
        """A package of messages has no code at its top. Elsewhere a stale one may lie unused."""
        code = [file for file in files if file.endswith(".py") and "/__init__." not in file]
        messages = sorted(file for file in code if file.endswith("_pb2.py"))
        generated = len(messages) + sum(file.endswith("_pb2_grpc.py") for file in code)
        if not messages or generated * 2 <= len(code):
            return []
        return [messages[0].removesuffix(".py").replace("/", ".")]

    def explain_other(self, failure: Failure) -> Explanation | None:
        ours, theirs = failure.named("protobuf"), failure.named()
        if _TOO_OLD.search(failure.said):
            cause = f"{theirs} is built for an older protobuf than {ours}"
            return Explanation(cause, f"pin a later {failure.package}, or protobuf<3.21")
        if _TOO_NEW.search(failure.said):
            cause = f"{theirs} is built for a newer protobuf than {ours}"
            return Explanation(cause, f"pin a later protobuf, or an earlier {failure.package}")
        if found := _VERSIONS.search(failure.said):
            cause = f"{theirs} is built for protobuf {found[1]}, not {ours}"
            return Explanation(cause, f"pin protobuf~={found[1]}, or change {failure.package}")
        return None

"""How to tell a package whose messages were generated for another protobuf."""

import re

from pinmatrix_suite.library import Explanation, Failure, Library

_TOO_OLD = re.compile(r"Descriptors cannot (not )?be created directly")
_TOO_NEW = re.compile(r"cannot import name '(builder|runtime_version)' from 'google\.protobuf")
_VERSIONS = re.compile(r"gencode (\d+\.\d+)\S* runtime")


class Protobuf(Library):
    name = "google.protobuf"
    distributions = ("protobuf",)
    only_if_pinned = True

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

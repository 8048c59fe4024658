"""Groups names by the public suffix list, private section included, so two tenants of one cloud are two domains."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

_RULE = re.compile(r"\n([^/\s]\S*)")  # Any other line is empty or a comment.
_INTERNATIONAL = "xn--"


class NameParts(NamedTuple):
    subdomain: str
    domain: str  # The registered domain. A name that is itself a suffix, or a single label, is its own domain.
    is_listed: bool  # False under a suffix such as .lan, which nobody can register in.
    is_private: bool  # Its suffix belongs to a company, such as a cloud or a dynamic DNS service.


def _group_of(name: str) -> str:
    """The top-level domain. International ones have two spellings, so they are all one group."""
    top_level = name.removesuffix(".").rpartition(".")[2].lower()
    return top_level if top_level.isascii() and not top_level.startswith(_INTERNATIONAL) else _INTERNATIONAL


@cache
def _rules_by_group() -> dict[str, str]:
    from publicsuffixlist import PSLFILE

    groups = defaultdict(list)
    for rule in _RULE.findall(Path(PSLFILE).read_text("utf-8")):
        groups[_group_of(rule)].append(rule)
    return {group: "\n".join(rules) for group, rules in groups.items()}


@cache
def _suffix_list(group: str) -> "PublicSuffixList":
    """Parsing the whole list takes a tenth of a short scan's time, and a site uses few top-level domains."""
    from publicsuffixlist import PublicSuffixList

    rules = _rules_by_group()[group]
    return PublicSuffixList(rules, accept_unknown=False, accept_encoded_idn=not rules.isascii())


@lru_cache(maxsize=4096)
def split_name(name: str) -> NameParts:
    labels = name.split(".")
    group = _group_of(name)
    suffix = _suffix_list(group).publicsuffix(name) if group in _rules_by_group() else None
    suffix_labels = suffix.count(".") + 1 if suffix else 1
    # Second-level registries, such as co.uk and com.br, have short names. Companies' suffixes do not.
    is_private = suffix_labels > 2 or (suffix_labels == 2 and len(labels[-2]) > 3)
    return NameParts(
        subdomain=".".join(labels[: -suffix_labels - 1]),
        domain=".".join(labels[-suffix_labels - 1 :]),
        is_listed=suffix is not None,
        is_private=is_private,
    )


def registered_domain(name: str) -> str:
    return split_name(name).domain

"""Groups names by the public suffix list, private section included, so two tenants of one cloud are two domains."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList


class NameParts(NamedTuple):
    subdomain: str
    domain: str  # The registered domain. A name that is itself a suffix, or a single label, is its own domain.
    is_listed: bool  # False under a suffix such as .lan, which nobody can register in.
    is_private: bool  # Its suffix belongs to a company, such as a cloud or a dynamic DNS service.


@cache
def _suffix_list() -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False)


@lru_cache(maxsize=4096)
def split_name(name: str) -> NameParts:
    labels = name.split(".")
    suffix = _suffix_list().publicsuffix(name)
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

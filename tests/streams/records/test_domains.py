from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from publicsuffixlist import PSLFILE, PublicSuffixList

from edgeids_streams.records.domains import NameParts, split_name


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("a.b.shop.co.uk", NameParts("a.b", "shop.co.uk", is_listed=True, is_private=False)),
        ("tenant.duckdns.org", NameParts("", "tenant.duckdns.org", is_listed=True, is_private=True)),
        ("printer.office.lan", NameParts("printer", "office.lan", is_listed=False, is_private=False)),
        ("wpad", NameParts("", "wpad", is_listed=False, is_private=False)),
    ],
)
def test_a_name_is_split_at_its_registered_domain(name, parts):
    assert split_name(name) == parts


@given(st.text("ab.-é\0 ", max_size=20), st.sampled_from(["", ".com", ".co.uk"]))
def test_any_text_has_a_domain_that_ends_it(text, suffix):
    assert (text + suffix).endswith(split_name(text + suffix).domain)


def test_every_rule_applies_as_in_the_whole_list():
    whole = PublicSuffixList(accept_unknown=False)
    lines = Path(PSLFILE).read_text("utf-8").splitlines()
    for rule in (line.lstrip("!*.") for line in lines if line and not line.startswith("//")):
        for name in (f"a.b.c.{rule}", f"a.b.c.{rule}".encode("idna").decode()):
            assert split_name(name).domain == whole.privatesuffix(name)

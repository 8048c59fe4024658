"""The bundle's format, its signature and its scorer. The trust tests are named after their threats."""

import msgspec
import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given
from hypothesis import strategies as st

from edgeids_models import bundle as parts
from edgeids_models import signing
from edgeids_models.bundle import Bundle
from edgeids_models.features.encoder import Encoder, Scale
from edgeids_models.inference.centroids import Centroids, memberships
from edgeids_models.inference.scorer import Scorer, Verdicts
from edgeids_streams.protocol.alert import OPEN
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.datasets import simulator
from edgeids_trainer.keys import signing_key
from edgeids_trainer.training import kit
from tests.builders import pipeline

BUILTIN = Bundle.load("builtin")


def test_the_builtin_bundle_is_small_and_has_its_kit():
    assert parts.BUILTIN.stat().st_size <= 256 << 10
    assert len(kit.load("builtin")[1].known) > 100


def openings(results):
    events = [event for result in results for event in result.events]
    return [(event.incident.id, event.incident.flows) for event in events if event.state == OPEN]


@given(st.integers(0, 5), st.integers(1, 300))
def test_verdicts_and_first_alerts_do_not_depend_on_batches(site, step):
    traffic = simulator.site(99, site)
    traffic = traffic[traffic.start >= 0][:900]  # With no history: what a full profile keeps does depend on batches.
    whole, cut = pipeline().process(traffic), pipeline()
    pieces = [cut.process(traffic[at : at + step + 8]) for at in range(0, len(traffic), step + 8)]
    for name, column in vars(Verdicts.join([piece.scored[0].verdicts for piece in pieces])).items():
        np.testing.assert_array_equal(column, vars(whole.scored[0].verdicts)[name])
    assert openings(pieces) == openings([whole])


def test_memberships_follow_equation_14_and_take_a_zero_distance():
    centres = Centroids(np.array([[0, 0], [90, 0], [30, 0]], np.int8), np.array([0, 1, 1]))
    shares = memberships(centres.nearest(np.array([[10, 30], [0, 0]], np.float32)), 250)
    np.testing.assert_allclose(shares.T, [[0.8, 0.2], [0, 1]], atol=1e-6)


def tampered(change):
    files = parts.unzip(BUILTIN.to_bytes())
    return parts.zipped(files | change(files))


DAMAGED = {
    "no bundle": b"PK",
    "parts are not those": tampered(lambda files: {parts.NETWORK: files[parts.NETWORK] + b"x"}),
    "manifest": tampered(lambda _: {parts.MANIFEST: b"[" * 9999}),
    "format 2": BUILTIN.changed(format=2).to_bytes(),
    "over the limit": parts.zipped({"big": bytes(parts.MAX_BYTES + 1)}),
    "feature 'telepathy'": BUILTIN.changed(encoder=Encoder((Scale("telepathy", (0, 1)),))).to_bytes(),
    "do not fit together": BUILTIN.changed({parts.NETWORK: b"not a graph"}).to_bytes(),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_bad_bundle_is_refused_with_its_cause(cause):
    with pytest.raises(UserError, match=cause):
        Scorer(Bundle.parse(DAMAGED[cause]))


class TestTrust:
    @pytest.fixture(autouse=True)
    def keys(self, tmp_path):
        self.key = signing_key(tmp_path)
        self.trust = signing.Trust([(tmp_path / "signing-key.pub").read_bytes()])
        self.message = signing.sign(self.key, "model/default", BUILTIN.changed(version=5).to_bytes())

    def refused(self, cause, message=None, group="default", kind="flows", newest=None):
        with pytest.raises(UserError, match=cause):
            self.trust.bundle(message or self.message, group, kind, newest or {})

    def test_a_good_one_is_taken(self):
        assert self.trust.bundle(self.message, "default", "flows", {"another key": 9})[1].manifest.version == 5

    def test_only_an_ed25519_public_key_is_trusted(self, tmp_path):
        public = (tmp_path / "signing-key.pub").read_bytes()
        signing.Trust([b"A comment\r\n" + public.replace(b"\n", b"\r\n")]).verify("model/default", self.message)
        other_curve = X25519PrivateKey.generate().public_key()
        other_pem = other_curve.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        for text in (b"", public[:40] + public[43:], (tmp_path / "signing-key").read_bytes(), other_pem):
            with pytest.raises(UserError, match="an Ed25519 key in PEM"):
                signing.Trust([text])

    def test_unsigned(self):
        self.refused("not signed", BUILTIN.to_bytes())

    def test_wrong_key(self):
        self.refused("not trusted", signing.sign(Ed25519PrivateKey.generate(), "model/default", BUILTIN.to_bytes()))

    def test_changed_or_truncated(self):
        self.refused("signature is wrong", self.message[:500] + b"x" + self.message[500:])
        self.refused("signature is wrong", self.message[:-1])

    def test_another_groups_model_or_a_label(self):
        self.refused("signature is wrong", group="other")
        self.refused("signature is wrong", signing.sign(self.key, "label/default", msgspec.json.encode({})))

    def test_older_version(self):
        self.refused("not above 5", newest={self.trust.verify("model/default", self.message)[0]: 5})

    def test_wrong_input_kind(self):
        self.refused("this agent reads table", kind="table")

    def test_oversize(self):
        self.refused("over the limit", self.message + bytes(parts.MAX_BYTES))

"""Which detectors there are, and the pipeline that `scan`, `evaluate` and the agent all make of them."""

from collections.abc import Callable, Sequence

from edgeids_agent.detectors.arp import ArpDetector
from edgeids_agent.detectors.beacons import BeaconDetector
from edgeids_agent.detectors.deviations import DeviationDetector
from edgeids_agent.detectors.dns import DnsTunnelDetector, GeneratedDomainsDetector
from edgeids_agent.detectors.drops import DropDetector
from edgeids_agent.detectors.flow_tunnels import FlowTunnelDetector
from edgeids_agent.detectors.flows import FlowDetector
from edgeids_agent.detectors.interface import Detector, DetectorContext, ModelDetector
from edgeids_agent.detectors.notices import NoticeDetector
from edgeids_agent.detectors.pipeline import Pipeline
from edgeids_agent.detectors.policy import PolicyDetector
from edgeids_agent.detectors.tables import TableDetector
from edgeids_agent.devices.networks import local_networks
from edgeids_agent.devices.site import Devices
from edgeids_agent.incidents.allowlist import AllowList
from edgeids_agent.incidents.kinds import KINDS
from edgeids_agent.incidents.rules import Rule
from edgeids_agent.incidents.suppression import Suppression
from edgeids_agent.incidents.tracker import IncidentTracker
from edgeids_agent.settings import DetectionSettings
from edgeids_models.inference.scorer import Scorer
from edgeids_streams.records.flows import BENIGN
from edgeids_streams.runtime.problems import Problems

# By the kind of input that a bundle's manifest names.
MODEL_DETECTORS: dict[str, type[ModelDetector]] = {"flows": FlowDetector, "table": TableDetector}
# These run after it, in this order.
DETECTORS: tuple[type[Detector], ...] = (
    PolicyDetector,
    ArpDetector,
    BeaconDetector,
    DnsTunnelDetector,
    GeneratedDomainsDetector,
    FlowTunnelDetector,
    DeviationDetector,  # After all that can flag a flow.
    NoticeDetector,
    DropDetector,
)


def class_names() -> list[str]:
    """The classes of all the registered kinds."""
    return list(dict.fromkeys([BENIGN, *(kind.class_name for kind in KINDS.values())]))


def build_pipeline(
    settings: DetectionSettings,
    scorer: Scorer,
    problems: Problems,
    *,
    send_updates: bool = False,
    suppression: Suppression | None = None,
    own_traffic: Callable[[], list[Rule]] = list,
    detectors: Sequence[type[Detector]] = DETECTORS,
) -> Pipeline:
    classes = list(dict.fromkeys([*scorer.manifest.classes, *class_names()]))
    context = DetectorContext(
        settings=settings,
        local=local_networks(settings.local),
        devices=Devices(settings.learn_hours * 3600, settings.max_devices, problems),
        allowed=AllowList(classes, settings.allow, settings.allow_file, own_traffic),
        suppression=Suppression() if suppression is None else suppression,
        tracker=IncidentTracker(problems, settings.quiet_after, send_updates),
        problems=problems,
    )
    main = MODEL_DETECTORS[scorer.manifest.kind](context)
    return Pipeline(context, scorer, main, [detector(context) for detector in detectors])

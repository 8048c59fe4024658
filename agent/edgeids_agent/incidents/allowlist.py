"""The allow-list: traffic that never counts towards an incident."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from edgeids_agent.devices.site import Site
from edgeids_agent.incidents.rule_list import RuleList
from edgeids_agent.incidents.rules import Rule, Traffic
from edgeids_streams.protocol.alert import ExampleFlow
from edgeids_streams.records import addresses
from edgeids_streams.runtime.problems import Problems


class AllowList:
    def __init__(
        self,
        classes: Sequence[str],
        rules: Iterable[str] = (),
        path: str | None = None,
        own: Callable[[], list[Rule]] = list,
    ) -> None:
        self._list = RuleList("allow", lambda text: Rule.parse(text, classes), rules, path)
        self._find_own = own
        self._own = own()  # For the agent's own traffic.

    @property
    def rules(self) -> list[Rule]:
        return self._own + self._list.rules

    def set_group_rules(self, rules: list[Rule]) -> None:
        self._list.set_group_rules(rules)

    def allows(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        port: np.ndarray,
        class_names: np.ndarray,
        site: Site | None = None,
        times: np.ndarray | None = None,
    ) -> np.ndarray:
        """MACs, names and domains need the site. Rules expire by the flows' times, or with none by the present."""
        return self._allows(Traffic(src, dst, port, time.time() if times is None else times, site), class_names)

    def allows_flow(self, flow: ExampleFlow, class_name: str, site: Site | None = None, domain: str = "") -> bool:
        if not self.rules:
            return False
        src = addresses.column([flow.src])
        dst = addresses.column([flow.dst])
        traffic = Traffic(src, dst, np.array([flow.dport]), flow.start + flow.duration, site, domain)
        return bool(self._allows(traffic, np.array([class_name]))[0])

    def _allows(self, traffic: Traffic, class_names: np.ndarray) -> np.ndarray:
        allowed = np.zeros(len(traffic.port), bool)
        for rule in self.rules:
            matching = rule.matches(traffic)
            allowed |= matching & (class_names == rule.class_name) if rule.class_name else matching
        return allowed

    def allows_class(self, class_name: str) -> bool:
        """Whether a rule allows the class whatever its hosts."""
        return any(
            rule.class_name == class_name and not (rule.source or rule.target) and time.time() < rule.until
            for rule in self.rules
        )

    def reload(self, problems: Problems) -> bool:
        """Whether the rules changed."""
        own = self._find_own()
        own_changed = own != self._own
        self._own = own
        return self._list.reload(problems) or own_changed

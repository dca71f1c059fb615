"""Keeps pods that have finished out of the mirror."""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.filter import Direction, Verdict, Verdict_Drop, Verdict_Unchanged
from wit_world.exports.lifecycle import GroupKind, Manifest
from wit_world.imports.types import Header, Member

phases = ["Succeeded", "Failed"]


class Lifecycle(exports.Lifecycle):
    def describe(self) -> Manifest:
        return Manifest("drop-finished", "0.1.0", "Drops finished pods", [GroupKind("", "Pod")])

    def configure(self, settings: str) -> None:
        # A raised Err is the `err` of a WIT result. Any other exception is a trap.
        for key, value in json.loads(settings).items():
            if key != "phases":
                raise Err(f"unknown setting `{key}`; the only one is `phases`")
            if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
                raise Err("setting `phases` must be a list such as [Succeeded]")
            phases[:] = value


class Filter(exports.Filter):
    def apply(self, header: Header, object: bytes, direction: Direction, member: Member) -> Verdict:
        phase = json.loads(object).get("status", {}).get("phase")
        return Verdict_Drop() if phase in phases else Verdict_Unchanged()

"""Our two layouts: with a 1H scan, and without."""

from __future__ import annotations

import slicer

GAS, PROTON, FUSED = "XeLungSegGas", "XeLungSegProton", "XeLungSegFused"
WITH_PROTON, GAS_ALONE = 12901, 12902
GROUP = 129
"""Linked slice views move together only within their group, so Slicer's own are left alone."""


def _slice(name: str, label: str, colour: str) -> str:
    return f"""<view class="vtkMRMLSliceNode" singletontag="{name}">
      <property name="orientation" action="default">Coronal</property>
      <property name="viewlabel" action="default">{label}</property>
      <property name="viewcolor" action="default">{colour}</property>
      <property name="viewgroup" action="default">{GROUP}</property></view>"""


def _line(direction: str, *parts: str) -> str:
    items = "".join(f"<item>{part}</item>" for part in parts)
    return f'<layout type="{direction}">{items}</layout>'


_GAS = _slice(GAS, "129Xe", "#6EB04B")
_3D = """<view class="vtkMRMLViewNode" singletontag="1">
    <property name="viewlabel" action="default">1</property></view>"""
DESCRIPTIONS = {
    WITH_PROTON: _line(
        "vertical",
        _line("horizontal", _GAS, _slice(PROTON, "1H", "#B0B0B0")),
        _line("horizontal", _slice(FUSED, "Fused", "#EDD54C"), _3D),
    ),
    GAS_ALONE: f"""<layout type="horizontal" split="true">
        <item splitSize="650">{_GAS}</item><item splitSize="350">{_3D}</item></layout>""",
}


def register() -> None:
    if manager := slicer.app.layoutManager():
        node = manager.layoutLogic().GetLayoutNode()
        for number, description in DESCRIPTIONS.items():
            if not node.IsLayoutDescription(number):
                node.AddLayoutDescription(number, description)

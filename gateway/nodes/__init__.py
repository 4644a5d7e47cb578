"""Paired devices: who they are, and how a command reaches one."""

from gateway.nodes.registry import Node, NodeError, Nodes

__all__ = ["Node", "NodeError", "Nodes"]

"""How many tools the MCP servers may offer, and the error for a server that fails."""

MOST_TOOLS = 120
"""Providers accept 128 tools, and the agent has eight of its own."""


class ServerError(Exception):
    """A server can't be started or reached, or has stopped answering."""

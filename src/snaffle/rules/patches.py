"""The files that an `apply_patch` names, as one Write or Edit call for each."""

_ADD, _UPDATE, _MOVE, _DELETE = "*** Add File:", "*** Update File:", "*** Move to:", "*** Delete File:"


def calls_in_patch(patch: str) -> list[tuple[str, dict[str, object]]]:
    """One call for each file of a patch. Any line that an agent's lenient reader could take for a heading is one."""
    sections: list[tuple[str, str, list[str]]] = []
    for line in patch.split("\n"):
        if (bare := line.strip()).startswith((_ADD, _UPDATE, _MOVE, _DELETE)):
            heading, _, path = bare.partition(":")
            sections.append((heading + ":", path.strip(), []))
        elif sections:
            sections[-1][2].append(line)
    return [_call(*section) for section in sections]


def calls_in_command(command: str) -> list[tuple[str, dict[str, object]]]:
    """The calls of a patch that Codex passes through its shell tool, as in `cd src && apply_patch <<EOF`."""
    lead, begins, patch = command.partition("*** Begin Patch")
    line = lead.rstrip().rpartition("\n")[2]
    if not begins or not ("apply_patch" in line or "applypatch" in line):
        return []
    calls, first = calls_in_patch(patch), lead.partition("&&")[0].strip()
    if first.startswith("cd "):
        folder = first[3:].strip().strip("'\"")
        for _, input in calls:
            if not str(input["file_path"]).startswith("/"):
                input["file_path"] = f"{folder}/{input['file_path']}"
    return calls


def _call(heading: str, path: str, lines: list[str]) -> tuple[str, dict[str, object]]:
    def side(*marks: str) -> str:
        return "".join(line[1:] + "\n" for line in lines if line.startswith(marks))

    if heading == _ADD:
        return "Write", {"file_path": path, "content": side("+")}
    if heading == _DELETE:
        return "Edit", {"file_path": path, "delete": True}
    return "Edit", {"file_path": path, "old_string": side(" ", "-"), "new_string": side(" ", "+")}

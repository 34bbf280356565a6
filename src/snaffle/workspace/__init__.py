"""Working copies of a project, their changes, and applying or undoing those.

`copy.Workspace` is a run's private copy, `apply` lands its changes in the project, and `history.History` undoes them.

Changes are detected in three ways, since the files are in three situations:

- `view.View` compares an agent's copy with its baseline. Git is never run on it from outside the sandbox.
- `snapshot.Snapshot` watches the user's own files. There is no baseline copy, so a private git repository keeps their
  old content from one hook process to the next.
- `run.project_state.ProjectState` only says whether the project has changed at all, and reads no content.
"""

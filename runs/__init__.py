"""The run folder: saving, opening, import and export."""

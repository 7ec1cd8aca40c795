"""Builds the wheel's one package.

Every splatting repository has folders named `utils` and `scene`, so the wheel holds ours inside `feature3dgs`,
with `from scene ...` rewritten to `from feature3dgs.scene ...`.
"""

import re
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "feature3dgs"
ENTRY_POINTS = ("train.py", "render.py")


class NestFolders(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._staging = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        root = Path(self.root)
        folders = [marker.parent for marker in root.glob("*/__init__.py")]
        names = "|".join(folder.name for folder in folders if folder.name != PACKAGE)
        sources = [path for folder in folders for path in folder.rglob("*") if "__pycache__" not in path.parts]
        for source in filter(Path.is_file, [*sources, *(root / name for name in ENTRY_POINTS)]):
            relative = source.relative_to(root)
            target = relative if relative.parts[0] == PACKAGE else PACKAGE / relative
            shipped = self._rewrite(source, target, names) if source.suffix == ".py" else source
            build_data["force_include"][str(shipped)] = target.as_posix()

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._staging.cleanup()

    def _rewrite(self, source: Path, target: Path, names: str) -> Path:
        code = source.read_text(encoding="utf-8")
        if plain := re.search(rf"^ *import ({names})\b.*", code, re.MULTILINE):
            raise ValueError(f"{source}: write '{plain[0].strip()}' as 'from X import y', which the wheel can rewrite")
        staged = Path(self._staging.name) / target
        staged.parent.mkdir(parents=True, exist_ok=True)
        code = re.sub(rf"^( *from )(?=({names})(\.[\w.]+)? import )", rf"\1{PACKAGE}.", code, flags=re.MULTILINE)
        staged.write_text(code, encoding="utf-8")
        return staged

"""How this package's numeric functions are compiled."""

from pathlib import Path

from pmutwin_core import frames
from pmutwin_core.compiling import compiler

_NUMERIC = (path for path in Path(__file__).parent.glob("*.py") if b"@compiled" in path.read_bytes())
# These keep the GIL: each is brief, and would wait longer to get it back from another thread than it runs.
compiled = compiler([*_NUMERIC, Path(frames.__file__)])
wrapped = compiled(frames.wrap)

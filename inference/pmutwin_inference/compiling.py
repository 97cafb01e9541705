"""How this package's numeric functions are compiled."""

from numba import njit
from pmutwin_core.frames import wrap
from pmutwin_core.progress import announce_compiling

announce_compiling()
compiled = njit(cache=True, nogil=True, error_model="numpy")
wrapped = compiled(wrap)

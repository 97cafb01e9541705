"""The device models that the fast engine runs. Names and parameters are ANDES's, on the unit's own base.

To add a model, write it in its family's module and list it there. The kernel, the case reader and the
reference engine all work from these lists.
"""

from pmutwin_simulator.devices.exciters import EXCITERS
from pmutwin_simulator.devices.governors import GOVERNORS
from pmutwin_simulator.devices.machines import MACHINES
from pmutwin_simulator.devices.model import Control, Machine

CONTROLS = (*EXCITERS, *GOVERNORS)
MODELS: dict[str, Machine | Control] = {model.name: model for model in (*MACHINES, *CONTROLS)}

from . import kernels as kernels
from .activations import Activation as Activation
from .errors import FaultsimError as FaultsimError
from .errors import InputError as InputError
from .errors import LimitError as LimitError
from .errors import MissingDependencyError as MissingDependencyError
from .errors import ModelError as ModelError
from .files import WriteError as WriteError
from .network import Network as Network
from .readers.tables import Dataset as Dataset
from .readers.tables import load_dataset as load_dataset
from .readers.tables import load_table as load_table
from .readers.tables import random_inputs as random_inputs
from .running.errors import CheckpointError as CheckpointError
from .running.errors import WorkerError as WorkerError
from .stages import InputStage as InputStage
from .stages import OutputStage as OutputStage

__version__: str

"""The errors that a user can put right. Commands print them without a traceback."""


class MorcnnError(Exception):
    """A mistake in the input or the set-up. The message gives the cause and the remedy."""


class SetupError(MorcnnError, RuntimeError):
    """A compiler, toolkit or system library is missing."""


class DataError(MorcnnError, ValueError):
    """An image, label file or folder cannot be used."""


class MissingFolder(DataError):
    """A data set lacks one of its folders."""


class BlankImage(DataError):
    """One image of a pair shows nothing, and the weights need both."""

    def __init__(self, name: str, modality: str) -> None:
        super().__init__(
            f"{name} is blank, and these weights need both images. Only weights trained with "
            "modality_dropout can do without one."
        )
        self.modality = modality


class WeightsError(MorcnnError, ValueError):
    """A weight file cannot be read, or does not fit the model."""


class ConfigError(MorcnnError, ValueError):
    """A config or an option is wrong."""


class TrainingError(MorcnnError, RuntimeError):
    """Training cannot go on."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run cleanly."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal

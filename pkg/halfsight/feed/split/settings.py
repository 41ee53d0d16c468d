"""What a run is told."""

from dataclasses import dataclass

from halfsight.errors import InvalidInputError

START_DEVIATION = 0.1


@dataclass(frozen=True)
class Settings:
    """An admin's choices. `regularisation` stands for each of the paper's λ1 to λ4."""

    dimensions: int = 32
    rate: float = 0.1
    regularisation: float = 0.01
    epochs: int = 15
    alpha: float = 0.3
    batch: int = 256

    def __post_init__(self) -> None:
        for name, low, high in (
            ("dimensions", 1, 128),
            ("rate", 0.0001, 100),
            ("regularisation", 0, 10),
            ("epochs", 1, 200),
            ("alpha", 0, 10),
            ("batch", 1, 4096),
        ):
            if not low <= (value := getattr(self, name)) <= high:
                raise InvalidInputError(f"{name} must be from {low} to {high}, not {value}")

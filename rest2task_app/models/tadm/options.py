"""The options of `tadm` and `tadmcgan`. docs/methods/tadm.md says which defaults the paper gives."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from rest2task_app.models.neural.schedule import Schedule
from rest2task_app.models.options import Options


class EncoderOptions(Options):
    points: int = Field(default=500, ge=8)  # in a window
    point_seconds: float = Field(
        default=1.728, ge=0.1, le=10
    )  # 1200 frames of 0.72 s become 500 points
    attention: bool = True
    heads: int = Field(default=8, ge=1)
    head_size: int = Field(default=16, ge=1)
    fidelity: float = Field(
        default=1.0, ge=0
    )  # the weight of keeping the attended series near its input
    diffusion: bool = True
    steps: int = Field(default=200, ge=1)
    first_beta: float = Field(default=1e-4, gt=0, lt=1)
    last_beta: float = Field(default=0.02, gt=0, lt=1)
    channels: tuple[PositiveInt, ...] = Field(default=(64, 128, 256), min_length=1)
    latent: int = Field(default=50, ge=1)
    locations: int = Field(default=256, ge=2)  # sampled from each person to train on
    training: Schedule = Schedule(epochs=8, epoch_samples=1024, batch_size=16, warm_up=0.05)


class RegressionOptions(Options):
    regressor: Literal["svr", "ridge", "lasso", "linear", "forest", "boosting", "perceptron"] = (
        "svr"
    )
    c: float = Field(default=1.0, gt=0)
    epsilon: float = Field(default=0.1, ge=0)
    ridge_penalty: float = Field(default=10.0, gt=0)
    lasso_penalty: float = Field(default=0.1, gt=0)
    trees: int = Field(default=50, ge=1)  # of the forest and of boosting
    depth: int = Field(default=4, ge=1, le=10)  # of a tree, whose arrays double with each level
    hidden_units: int = Field(default=32, ge=1)  # of the perceptron
    people: int = Field(
        default=500, ge=5
    )  # the most; time grows with their square, and size with them


class TadmOptions(Options):
    encoder: EncoderOptions = EncoderOptions()
    regression: RegressionOptions = RegressionOptions()
    shrink: bool = True  # keep only as much of each stage as held-out people support


class LossWeights(Options):
    adversarial: float = Field(default=0.01, ge=0)
    reconstruction: float = Field(default=1.0, ge=0)
    correlation: float = Field(default=1.0, ge=0)
    cosine: float = Field(default=0.1, ge=0)

    @model_validator(mode="after")
    def _some_term(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("At least one weight must be above 0")
        return self


class RefinerOptions(Options):
    pca: bool = True
    components: int = Field(default=100, ge=1)  # the most
    remainder: bool = True  # keep what the first stage predicts outside the components
    hidden: tuple[PositiveInt, ...] = Field(default=(256, 256), min_length=1)
    noise: float = Field(default=0.05, ge=0)  # on the generator's input, in its SDs
    loss: LossWeights = LossWeights()
    pretraining: int = Field(default=10, ge=0)  # the first of the schedule's epochs
    validation: float = Field(default=0.2, gt=0, lt=1)  # the share of the people
    training: Schedule = Schedule(
        epochs=110,
        batch_size=16,
        learning_rate=2e-4,
        weight_decay=0,
        patience=15,
        precision="fp32",
        compile=False,
        workers=0,
    )

    @model_validator(mode="after")
    def _epochs_are_left(self) -> Self:
        if self.pretraining >= self.training.epochs:
            raise ValueError("pretraining must be less than training.epochs, which include it")
        return self


class TadmCganOptions(TadmOptions):
    refiner: RefinerOptions = RefinerOptions()

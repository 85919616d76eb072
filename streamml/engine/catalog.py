"""The names that `--model` takes, and building a model from `NAME:k=v,...`. Families are imported late."""

import contextlib
import importlib
import inspect
from typing import Any, NamedTuple

from streamml.base.protocol import Learner
from streamml.core.errors import InputError, StreammlError, require
from streamml.engine.units import choose
from streamml.features.settings import Features


def _by_target(classifier: str, regressor: str) -> dict[str, str]:
    return {"binary": classifier, "multiclass": classifier, "regression": regressor}


# Name -> target -> class. A model under None has one target, its own.
MODELS: dict[str, dict[Any, str]] = {
    "logistic": {None: "linear_model.LogisticRegression"},
    "perceptron": {None: "linear_model.Perceptron"},
    "svm": {None: "linear_model.LinearSVM"},
    "softmax": {None: "linear_model.SoftmaxRegression"},
    "linear": {None: "linear_model.LinearRegression"},
    "ranksvm": {None: "linear_model.RankSVM"},
    "bayes": {"binary": "naive_bayes.BinaryMixedNB", "multiclass": "naive_bayes.MixedNB"},
    "tree": _by_target("snapshot.DecisionTreeClassifier", "snapshot.DecisionTreeRegressor"),
    "forest": _by_target("snapshot.RandomForestClassifier", "snapshot.RandomForestRegressor"),
    "boosting": _by_target("snapshot.GradientBoostingClassifier", "snapshot.GradientBoostingRegressor"),
    "leaves": {None: "snapshot.LeafLogisticRegression"},
    "mf": dict.fromkeys(("binary", "regression"), "reco.FunkMF"),
    "hashed-mf": dict.fromkeys(("binary", "regression"), "reco.HashedMF"),
    "als": {None: "reco.ALS"},
}
_OPTIMIZERS = {
    "sgd": "optim.SGD",
    "adagrad": "optim.AdaGrad",
    "momentum": "optim.Momentum",
    "nesterov": "optim.NesterovMomentum",
    "adam": "optim.Adam",
    "ftrl": "optim.FTRLProximal",
}
_SCHEDULES = {
    "step": "optim.schedulers.StepDecay",
    "exponential": "optim.schedulers.ExponentialDecay",
    "inverse": "optim.schedulers.InverseScaling",
}
_CLUSTERERS = {"MiniBatchKMeans": "kmeans", "ISODATA": "isodata", "GaussianMixture": "gmm"}
_WORDS = {"true": True, "false": False, "none": None}


class Spec(NamedTuple):
    """A parsed `NAME:k=v,...`."""

    name: str
    settings: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Spec":
        name, _, rest = text.partition(":")
        name = name.strip().lower()
        choose(name, MODELS, "model")
        pairs = [pair.partition("=") for pair in rest.split(",") if pair.strip()]
        require(all(pair[1] for pair in pairs), f"write --model {text:.60} as NAME:key=value,key=value")
        return cls(name, {key.strip().replace("-", "_"): _value(value.strip()) for key, _, value in pairs})

    @property
    def adapts(self) -> bool:
        """Whether the labels decide what kind of model it is."""
        return None not in MODELS[self.name]

    def build(self, target: str | None, features: dict[str, Any], shared: dict[str, Any]) -> Learner:
        """`features` are arguments of `Features`. Each of `shared` goes to the model only if it takes it."""
        settings = dict(self.settings)
        classes = MODELS["hashed-mf" if self.name == "mf" and settings.pop("hashed", False) else self.name]
        require(not self.adapts or target in classes, f"--model {self.name} cannot do {target}")
        cls = _find(classes[target if self.adapts else None])
        own = inspect.signature(cls).parameters
        arguments = {name: value for name, value in shared.items() if name in own and value is not None}
        if self.adapts and "multiclass" in own:
            arguments["multiclass"] = target == "multiclass"
        if "user" in own:
            require(shared["user"] and shared["item"], f"--model {self.name} needs --user COL and --item COL")
            arguments |= {"loss": "log"} if target == "binary" and "loss" in own else {}
        known = [name for name in own if name != "features"]
        try:
            # A named optimiser comes first, as FTRL has an l1 and l2 of its own.
            if "optimizer" in own and "optimizer" in settings:
                arguments["optimizer"] = _optimizer(settings.pop("optimizer"), settings, known)
            arguments |= _take(settings, [name for name in own if name != "features"])
            if "features" in own:
                arguments["features"] = Features(**features | _take(settings, ("bits", "scale")))
                known += ["bits", "scale"]
            elif "bits" in own and "bits" in features:
                arguments.setdefault("bits", features["bits"])
            if "optimizer" in own and "optimizer" not in arguments and settings.keys() & {"lr", "schedule"}:
                arguments["optimizer"] = _optimizer("adagrad", settings, known)
            if isinstance(arguments.get("loss"), str) and cls.__module__.split(".")[1] != "snapshot":
                arguments["loss"] = _loss(arguments["loss"], settings, known)
            if isinstance(arguments.get("class_weight"), int | float):
                arguments["class_weight"] = {True: arguments["class_weight"]}
            for name in settings:
                choose(name, dict.fromkeys(known), f"{self.name} setting")
            model: Learner = cls(**arguments)
        except (TypeError, ValueError) as error:
            remedy = "" if isinstance(error, StreammlError) else "; check its settings"
            raise InputError(f"--model {self.name}: {error}{remedy}") from error
        return model


def name_of(model: object) -> str:
    """The name under which `--model` knows this model's class, or else the class's own."""
    kind = type(model).__name__
    listed = (
        name for name, classes in MODELS.items() for path in classes.values() if path.endswith(f".{kind}")
    )
    return next(listed, _CLUSTERERS.get(kind, kind))


def _find(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"streamml.{module}"), name)


def _take(settings: dict[str, Any], names: Any) -> dict[str, Any]:
    return {name: settings.pop(name) for name in names if name in settings}


def _make(cls: Any, settings: dict[str, Any], known: list[str], **given: Any) -> Any:
    names = inspect.signature(cls).parameters
    known += names
    return cls(**given, **_take(settings, names))


def _optimizer(name: Any, settings: dict[str, Any], known: list[str]) -> Any:
    cls = _find(choose(str(name).lower(), _OPTIMIZERS, "optimizer"))
    known.append("schedule")
    if "schedule" in settings:
        schedule = _find(choose(str(settings.pop("schedule")).lower(), _SCHEDULES, "schedule"))
        settings["lr"] = _make(schedule, settings, known, learning_rate=settings.get("lr", cls().lr))
    return _make(cls, settings, known)


def _loss(name: str, settings: dict[str, Any], known: list[str]) -> Any:
    module = _find("optim.losses")
    classes = {
        key.lower(): cls
        for key, cls in inspect.getmembers(module, inspect.isclass)
        if cls.__module__ == module.__name__ and "Loss" not in key
    }
    return _make(choose(name.lower(), classes, "loss"), settings, known)


def _value(text: str) -> Any:
    for read in (int, float):
        with contextlib.suppress(ValueError):
            return read(text)
    return _WORDS.get(text.lower(), text)

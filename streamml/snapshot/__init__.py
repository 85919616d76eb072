"""Batch models, refitted on a bounded snapshot of the stream."""

from streamml.snapshot.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from streamml.snapshot.buffers import Reservoir, Snapshot, Stratified, Window
from streamml.snapshot.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from streamml.snapshot.forest import RandomForestClassifier, RandomForestRegressor
from streamml.snapshot.leaves import LeafLogisticRegression
from streamml.snapshot.presets import DBSCAN, KernelSVM, KNNClassifier
from streamml.snapshot.retrained import Retrained
from streamml.snapshot.schedule import Schedule
from streamml.snapshot.trees import Trees

__all__ = [
    "DBSCAN",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "KNNClassifier",
    "KernelSVM",
    "LeafLogisticRegression",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Reservoir",
    "Retrained",
    "Schedule",
    "Snapshot",
    "Stratified",
    "Trees",
    "Window",
]

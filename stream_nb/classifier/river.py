"""What River asks of a classifier, given without importing River."""

import sys


class RiverClassifier:
    _supervised = True
    _multiclass = True

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """River's metrics test `isinstance(model, Classifier)`, which reads this first.

        Registering here works whether River is imported before or after the model is made.
        """
        if classifier := getattr(sys.modules.get("river.base"), "Classifier", None):
            classifier.register(RiverClassifier)
        return type(self)

"""Rarer full garbage collections while a trace is open.

Each would visit every record of a growing tape, which took a third of the time of a long scalar
loop. Young garbage is collected as usual.
"""

import gc

_PATIENT = 499  # younger collections to each full one, where the usual number is 10
_usual = _PATIENT


def set_patience(is_patient: bool) -> None:
    """It needs no lock: the worst that another thread can do is to end the patience early."""
    global _usual
    young, middle, old = gc.get_threshold()
    if is_patient and 0 < old < _PATIENT:
        _usual = old
        gc.set_threshold(young, middle, _PATIENT)
    elif not is_patient and old == _PATIENT:
        gc.set_threshold(young, middle, _usual)

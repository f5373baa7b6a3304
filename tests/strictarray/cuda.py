"""The current device, and a log of the moments at which CuPy would wait for one."""

import threading

waits = []


class _Thread(threading.local):
    def __init__(self):
        self.devices = [0]


_thread = _Thread()


class Device:
    def __init__(self, device=None):
        self.id = _thread.devices[-1] if device is None else device

    def __enter__(self):
        _thread.devices.append(self.id)
        return self

    def __exit__(self, *exception):
        _thread.devices.pop()

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

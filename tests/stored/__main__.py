import pickle
import sys
from pathlib import Path

import stored

Path(__file__).with_name(f"format{sys.argv[1]}.pickle").write_bytes(
    pickle.dumps(stored.transformed())
)

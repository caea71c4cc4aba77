"""python -m fuzz.seeds TARGET FOLDER"""

import sys
from pathlib import Path

from fuzz.seeds import write_seeds

write_seeds(sys.argv[1], Path(sys.argv[2]))

"""Run on a wheel: fails unless every C extension was built. They are optional, so a build that lost one succeeds."""

from importlib import import_module
from pathlib import Path

import leastwise

package = Path(leastwise.__file__).parent
stubs = sorted(package.rglob("_*.pyi"))
assert stubs, "each extension has a stub, and none was found"
for stub in stubs:
    print(import_module(".".join(stub.relative_to(package.parent).with_suffix("").parts)).__name__)
print("kernel:", leastwise.kernel_name())

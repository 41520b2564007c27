"""Find and measure flaws in images of materials."""

import lazy_loader

# Names load on first use, so that `flawlens --help` and `inspect` never pay for what they do not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

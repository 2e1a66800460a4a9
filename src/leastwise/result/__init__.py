"""What a user gets back."""

from leastwise.result.fit import Fit as Fit

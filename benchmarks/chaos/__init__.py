"""The service under overload, huge images and a failing store. It needs Linux, and no real model."""

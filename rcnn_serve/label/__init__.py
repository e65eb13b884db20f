"""`rcnn-serve label`: a page on which a person labels photos, while a model learns from them."""

# Each numbered folder is an example. It adds the test that runs it, unless
# tests/python/test_model_examples.py has that test.
normjit_add_folders(*)

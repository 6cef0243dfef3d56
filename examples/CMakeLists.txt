# Each numbered folder is an example, and adds the test that runs it.
normjit_add_folders(*)

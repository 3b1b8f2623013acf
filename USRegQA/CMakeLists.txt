slicerMacroBuildScriptedModule(
  NAME USRegQA
  SCRIPTS USRegQA.py
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT USRegQA.py)
endif()

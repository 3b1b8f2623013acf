"""The script that a user of itk-elastix would write, with Zhu's set-up: elastix_script.py FIXED MOVING MASK OUT.

It imports only `itk`, reads three files, registers, and writes the transform. It draws and judges nothing.
"""

import sys

import itk

fixed_path, moving_path, mask_path, out = sys.argv[1:]
parameters = itk.ParameterObject.New()
settings = parameters.GetDefaultParameterMap("translation")
settings["Metric"] = ["AdvancedNormalizedCorrelation"]
settings["AutomaticTransformInitialization"] = ["false"]
settings["WriteResultImage"] = ["false"]
parameters.AddParameterMap(settings)
itk.elastix_registration_method(
    itk.imread(fixed_path, itk.F),
    itk.imread(moving_path, itk.F),
    fixed_mask=itk.imread(mask_path, itk.UC),
    parameter_object=parameters,
    output_directory=out,
    log_to_console=False,
)

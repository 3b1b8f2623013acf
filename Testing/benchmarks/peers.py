"""SimpleITK and elastix, set up as well as we know how, behind one signature.

Each `prepare_*` converts the images outside the clock, and returns the call to time, which gives fixed-to-moving.
"""

import numpy as np
import SimpleITK as sitk

from USRegQALib.imaging import rigid

MARGIN_MM = 5.0
SEARCH_MM = 20.0


def to_sitk(image, dtype=np.float32):
    n = image.dimensions
    converted = sitk.GetImageFromArray(image.voxels.squeeze().astype(dtype))
    converted.SetSpacing(image.spacing_mm[:n].tolist())
    converted.SetOrigin(image.geometry.index_to_lps[:n, 3].tolist())
    converted.SetDirection((image.voxel_axes_mm / image.spacing_mm)[:n, :n].ravel().tolist())
    return converted


def _mask(target):
    mask = to_sitk(target, np.uint8) > 0
    return sitk.SignedMaurerDistanceMap(mask, squaredDistance=False, useImageSpacing=True) <= MARGIN_MM


def _crop(image, mask, pad_mm):
    shape = sitk.LabelShapeStatisticsImageFilter()
    shape.Execute(sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor))
    start, size = np.reshape(shape.GetBoundingBox(1), (2, -1))
    pad = np.ceil(pad_mm / np.array(image.GetSpacing())).astype(int)
    low, high = np.maximum(start - pad, 0), np.minimum(start + size + pad, image.GetSize())
    return sitk.RegionOfInterest(image, (high - low).tolist(), low.tolist()), shape.GetCentroid(1)


def prepare_simpleitk(fixed, moving, target, initial=None):
    """Shams's set-up: rigid NCC, 20,000 samples in the mask (35 % in 2D), regular-step gradient descent.

    Both images are cropped beforehand and the whole-image gradient filters are off, which is ITK at its fastest.
    """
    n = fixed.dimensions
    mask = _mask(target)
    fixed_crop, centre = _crop(to_sitk(fixed), mask, 0)
    moving_crop, _ = _crop(to_sitk(moving), mask, SEARCH_MM)
    mask = sitk.Resample(mask, fixed_crop, interpolator=sitk.sitkNearestNeighbor)
    share = 0.35 if n == 2 else min(1.0, 20_000 / sitk.GetArrayViewFromImage(mask).sum())
    start = np.eye(4) if initial is None else initial
    centre3 = np.pad(centre, (0, 3 - n))

    def run():
        transform = sitk.Euler3DTransform() if n == 3 else sitk.Euler2DTransform()
        transform.SetCenter(centre)
        transform.SetMatrix(start[:n, :n].ravel().tolist(), 1e-4)
        transform.SetTranslation((rigid.apply(start, centre3) - centre3)[:n].tolist())
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsCorrelation()
        method.SetMetricFixedMask(mask)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(float(share), 1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.01, 200, gradientMagnitudeTolerance=1e-8)
        # In units where a step of 1 moves the points of Eq. 3 by about 1 mm.
        method.SetOptimizerScales([rigid.EQ3_RADIUS_MM**2] * (2 * n - 3) + [1.0] * n)
        method.SetInitialTransform(transform, inPlace=True)
        method.Execute(fixed_crop, moving_crop)
        matrix = np.eye(4)
        matrix[:n, :n] = np.reshape(transform.GetMatrix(), (n, n))
        matrix[:n, 3] = transform.TransformPoint([0.0] * n)
        return matrix

    return run


def prepare_elastix(fixed, moving, target, initial=None, *, cropped=False):
    """Zhu's set-up: elastix's default translation map with advanced normalised correlation, writing no image.

    It is quickest with the fixed image `cropped` to the mask.
    """
    import itk

    def to_itk(image):
        converted = itk.image_from_array(sitk.GetArrayFromImage(image))
        converted.SetSpacing(image.GetSpacing())
        converted.SetOrigin(image.GetOrigin())
        converted.SetDirection(np.reshape(image.GetDirection(), (n, n)))
        return converted

    n = fixed.dimensions
    start = np.eye(4) if initial is None else initial
    planning, mask = to_sitk(fixed), _mask(target)
    if cropped:
        planning, _ = _crop(planning, mask, 0)
        mask = sitk.Resample(mask, planning, interpolator=sitk.sitkNearestNeighbor)
    images, mask = (to_itk(planning), to_itk(to_sitk(moving.moved(np.linalg.inv(start))))), to_itk(mask)
    parameters = itk.ParameterObject.New()
    settings = parameters.GetDefaultParameterMap("translation")
    settings["Metric"] = ["AdvancedNormalizedCorrelation"]
    settings["AutomaticTransformInitialization"] = ["false"]
    settings["WriteResultImage"] = ["false"]
    parameters.AddParameterMap(settings)

    def run():
        _, found = itk.elastix_registration_method(
            *images, fixed_mask=mask, parameter_object=parameters, log_to_console=False
        )
        shift = [float(value) for value in found.GetParameterMap(0)["TransformParameters"]]
        return start @ rigid.compose(np.pad(shift, (0, 3 - n)))

    return run

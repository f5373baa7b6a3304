from numpy import fft

from . import Sample, complex_, real

SAMPLES = {
    "Fft": [
        Sample(fft.fft, real(2, 3)),
        Sample(lambda x: fft.fft(x, 4, 0, "ortho"), complex_(3, 2)),
    ],
    "Ifft": [Sample(lambda x: fft.ifft(x, 3), complex_(4))],
    "Rfft": [
        Sample(fft.rfft, real(2, 4)),
        Sample(lambda x: fft.rfft(x, 5, 0, "forward"), real(4, 2)),
    ],
    "Irfft": [Sample(fft.irfft, complex_(2, 3)), Sample(lambda x: fft.irfft(x, 5, 0), real(4, 2))],
    "np.fft.hfft": [Sample(fft.hfft, complex_(3))],
    "np.fft.ihfft": [Sample(fft.ihfft, real(4))],
    "np.fft.rfftn": [Sample(lambda x: fft.rfftn(x, (2, 4), (1, 0)), real(3, 3))],
    "np.fft.irfft2": [Sample(fft.irfft2, complex_(2, 3))],
    "np.fft.fftshift": [Sample(lambda x: (fft.fftshift(x), fft.ifftshift(x, 1)), real(2, 3))],
}

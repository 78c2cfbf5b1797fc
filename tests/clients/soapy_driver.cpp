// A SoapySDR driver whose first stream fails after ten reads, as a USRP's does when it cannot align its channels.
#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>
#include <algorithm>
#include <chrono>
#include <complex>
#include <thread>

using SoapySDR::Kwargs;
using SoapySDR::Stream;

struct Failing : SoapySDR::Device {
    int starts = 0, reads = 0;

    size_t getNumChannels(int) const override { return 4; }
    double getSampleRate(int, size_t) const override { return 1e5; }
    double getFrequency(int, size_t) const override { return 9e8; }

    Stream *setupStream(int, const std::string &, const std::vector<size_t> &, const Kwargs &) override {
        return reinterpret_cast<Stream *>(this);
    }

    int activateStream(Stream *, int, long long, size_t) override {
        ++starts;
        return 0;
    }

    int readStream(Stream *, void *const *buffers, size_t, int &flags, long long &, long) override {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        flags = 0;
        if (starts == 1 && ++reads > 10) return SOAPY_SDR_CORRUPTION;
        for (int channel = 0; channel < 4; ++channel) {
            std::complex<float> sample(channel / 8.0f, 0.5f);
            std::fill_n(static_cast<std::complex<float> *>(buffers[channel]), 1000, sample);
        }
        return 1000;
    }
};

static SoapySDR::Registry registry(
    "failing",
    [](const Kwargs &arguments) { return SoapySDR::KwargsList{arguments}; },
    [](const Kwargs &) -> SoapySDR::Device * { return new Failing; },
    SOAPY_SDR_ABI_VERSION);

// What the rest of the glue needs to know about the process: forks and the GIL.
#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <stdexcept>

namespace gcb {

struct DeviceError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Set in a child forked after Vulkan was started. The driver's threads and mappings are not there.
inline bool forked = false;

inline void refuseAfterFork() {
    if (forked)
        throw DeviceError(
            "Vulkan was started before this process was forked and cannot be used in the child; "
            "use multiprocessing's 'spawn' or 'forkserver' method, or fork before using a device");
}

// A driver's exit handler may wait for threads or locks that a forked child does not have. So the
// child skips the C library's handlers, as multiprocessing's children do. Python's have run by now.
inline void skipExitHandlers() {
    on_exit(
        [](int status, void*) {
            std::fflush(nullptr);
            _exit(status);
        },
        nullptr);
}

template <typename T>
inline std::atomic<long> live{0};

// Makes a counted object that a forked child leaks rather than destroys.
template <typename T, typename... Args>
std::shared_ptr<T> own(Args&&... args) {
    refuseAfterFork();
    T* made = new T(std::forward<Args>(args)...);
    ++live<T>;
    return std::shared_ptr<T>(made, [](T* object) {
        --live<T>;
        if (!forked) delete object;
    });
}

// The threads that are at work inside `withoutGil`.
inline std::atomic<int> working{0};

template <typename Work>
void withoutGil(Work work) {
    ++working;
    PyThreadState* state = PyEval_SaveThread();
    std::exception_ptr failure;
    try {
        work();
    } catch (const std::exception&) {
        failure = std::current_exception();
    }
    --working;
    try {
        PyEval_RestoreThread(state);
    } catch (...) {
        // The interpreter is exiting and wants to unwind this daemon thread, which would run
        // destructors without the GIL.
        for (;;) pause();
    }
    if (failure) std::rethrow_exception(failure);
}

}  // namespace gcb

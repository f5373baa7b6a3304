// Enough of CUDA to run generated kernels on the host. A block's threads are coroutines.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#include <functional>

#define __global__
#define __shared__ static

static struct { unsigned x, y; } threadIdx, blockIdx;
static ucontext_t scheduler, threads[256];
static char stacks[256][16384];
static bool has_ended[256];
static std::function<void()> body;

static float __int_as_float(int bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

static void run_thread() {
    body();
    has_ended[threadIdx.x] = true;
}

static void run_block() {
    for (int i = 0; i < 256; i++) {
        getcontext(&threads[i]);
        threads[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
        threads[i].uc_link = &scheduler;
        makecontext(&threads[i], run_thread, 0);
        has_ended[i] = false;
    }
    while (!has_ended[0])
        for (threadIdx.x = 0; threadIdx.x < 256; threadIdx.x++)
            swapcontext(&scheduler, &threads[threadIdx.x]);
}

// Called with the grid, and whether the kernel has barriers, before the kernel's own arguments.
template <auto kernel, class... Args> static void launch(int x, int y, int waits, Args... args) {
    body = [=] { kernel(args...); };
    for (blockIdx.y = 0; blockIdx.y < y; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < x; blockIdx.x++)
            if (waits) run_block();
            else for (threadIdx.x = 0; threadIdx.x < 256; threadIdx.x++) body();
}

template <auto kernel, class... Args> static void* launcher(void (*)(Args...)) {
    return (void*)launch<kernel, Args...>;
}

/* Runs a kernel's groups in turn. Each work-item is a fibre that yields at every barrier. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

enum { MOST_ITEMS = 1024, STACK_SIZE = 128 << 10 };

typedef void item_entry(void **arguments, unsigned item, unsigned group);

/* setjmp switches without the system call that swapcontext makes. */
static jmp_buf scheduler, fibres[MOST_ITEMS];
static char stacks[MOST_ITEMS][STACK_SIZE];
static bool started[MOST_ITEMS];

static item_entry *entry;
static void **arguments;
static unsigned item, group, finished;

unsigned current_item(void) { return item; }
unsigned current_group(void) { return group; }

void yield_at_barrier(void) {
    if (!_setjmp(fibres[item])) _longjmp(scheduler, 1);
}

static void fibre_main(void) {
    for (;;) {
        entry(arguments, item, group);
        finished++;
        yield_at_barrier();
    }
}

static __attribute__((noinline)) void resume(void) {
    static ucontext_t context;
    if (_setjmp(scheduler)) return;
    if (started[item]) _longjmp(fibres[item], 1);
    started[item] = true;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[item], .ss_size = STACK_SIZE};
    makecontext(&context, fibre_main, 0);
    setcontext(&context);
}

static const char *run_groups(unsigned groups, unsigned size, bool reverse, void *group_memory,
                              size_t group_memory_size) {
    for (unsigned g = 0; g < groups; g++) {
        group = reverse ? groups - 1 - g : g;
        memset(group_memory, 0xff, group_memory_size); /* a group must not rely on its contents */
        for (finished = 0; finished == 0;)
            for (unsigned i = 0; i < size; i++) {
                item = reverse ? size - 1 - i : i;
                resume();
            }
        if (finished != size) return "the work-items of a group met different barriers";
    }
    return NULL;
}

static sigjmp_buf after_fault;

static void on_fault(int signal) { siglongjmp(after_fault, signal); }

/* Returns what went wrong, or NULL. */
const char *dispatch(item_entry *kernel, void **kernel_arguments, unsigned groups, unsigned size,
                     bool reverse, void *group_memory, size_t group_memory_size) {
    static struct sigaction earlier;
    const char *volatile failure = "a page fault";
    entry = kernel;
    arguments = kernel_arguments;
    memset(started, 0, sizeof started);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, &earlier);
    if (!sigsetjmp(after_fault, true))
        failure = run_groups(groups, size, reverse, group_memory, group_memory_size);
    sigaction(SIGSEGV, &earlier, NULL);
    return failure;
}

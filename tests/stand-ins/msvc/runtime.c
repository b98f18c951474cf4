// Stands in for the part of Microsoft's C runtime that each program holds itself. Wine's DLLs have the rest.
#include "corecrt.h"

#pragma comment(lib, "kernel32")
#pragma comment(lib, "ucrt")
#pragma comment(lib, "vcruntime")
#pragma comment(linker, "/alternatename:main=without_main")

#define IN_SECTION(name) __attribute__((section(name), used))
#define NAMED(symbol) __asm__(symbol)

typedef void (*Function)(void);

int main(int count, char **words);
int _crt_atexit(Function function);
int _configure_narrow_argv(int mode);
int *__p___argc(void);
char ***__p___argv(void);
void _initterm(const Function *first, const Function *last);
int __stdio_common_vsprintf(uint64_t options, char *text, size_t size, const char *format, void *locale,
                            va_list values);
int __stdio_common_vfprintf(uint64_t options, FILE *file, const char *format, void *locale, va_list values);

// The linker sorts the sections of one name by what follows the dollar sign.
IN_SECTION(".CRT$XCA") const Function first_constructor = 0;
IN_SECTION(".CRT$XCZ") const Function last_constructor = 0;

int without_main(void) { return 1; }

void mainCRTStartup(void) {
  _configure_narrow_argv(1);
  _initterm(&first_constructor, &last_constructor);
  exit(main(*__p___argc(), *__p___argv()));
}

int _DllMainCRTStartup(void *library, int reason, void *reserved) {
  if (reason == 1)
    _initterm(&first_constructor, &last_constructor);
  return 1;
}

int atexit(Function function) { return _crt_atexit(function); }

int printf(const char *format, ...) {
  va_list values;
  __builtin_va_start(values, format);
  return __stdio_common_vfprintf(0, __acrt_iob_func(1), format, 0, values);
}

int fprintf(FILE *file, const char *format, ...) {
  va_list values;
  __builtin_va_start(values, format);
  return __stdio_common_vfprintf(0, file, format, 0, values);
}

int snprintf(char *text, size_t size, const char *format, ...) {
  va_list values;
  __builtin_va_start(values, format);
  return __stdio_common_vsprintf(2, text, size, format, 0, values);
}

// The table by which the loader sets up thread-local storage.
IN_SECTION(".CRT$XLA") const Function first_callback = 0;
IN_SECTION(".CRT$XLZ") const Function last_callback = 0;
IN_SECTION(".tls") char _tls_start = 0;
IN_SECTION(".tls$ZZZ") char _tls_end = 0;
unsigned _tls_index;
IN_SECTION(".rdata$T") const void *const _tls_used[5] = {&_tls_start, &_tls_end, &_tls_index, &first_callback + 1};

// These guard the static variables of functions, though only against one thread.
__declspec(thread) int _Init_thread_epoch = INT_MIN;
void _Init_thread_header(int *guard) { *guard = *guard ? *guard : -1; }
void _Init_thread_footer(int *guard) { *guard = INT_MIN; }
void _Init_thread_abort(int *guard) { *guard = 0; }

int _fltused;
const void *const table_of_type_info[2] NAMED("??_7type_info@@6B@") = {0};
void *new_object(size_t size) NAMED("??2@YAPEAX_K@Z");
void *new_object(size_t size) { return malloc(size); }
void delete_object(void *object) NAMED("??3@YAXPEAX_K@Z");
void delete_object(void *object) { free(object); }

// NVIDIA's libraries were compiled with checks of the stack and of indirect calls, which pass here.
uint64_t __security_cookie = 1;
void __security_check_cookie(uint64_t cookie) {}
int __GSHandlerCheck(void) { return 1; }
void __report_rangecheckfailure(void) { __builtin_trap(); }
__attribute__((naked)) static void jump_to_rax(void) { __asm__("jmp *%rax"); }
const Function __guard_dispatch_icall_fptr = jump_to_rax;

// Touches each page of a large frame in turn, so that the stack grows. The frame's size is in rax.
__attribute__((naked)) void __chkstk(void) {
  __asm__("mov %rsp, %r10; mov %rsp, %r11; sub %rax, %r11;"
          "1: sub $4096, %r10; test %al, (%r10); cmp %r11, %r10; ja 1b; ret");
}

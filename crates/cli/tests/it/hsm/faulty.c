/* A PKCS#11 module in front of the one in REAL_MODULE. It notes some calls in the file `calls`, and misbehaves
 * while a file named `hang`, `corrupt` or `final-try` is in the current folder. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef unsigned long word;
/* Places in CK_FUNCTION_LIST, and of the flags in CK_TOKEN_INFO. */
enum { INITIALIZE = 0, TOKEN_INFO = 6, LOGIN = 18, SIGN = 43, FLAGS = 96, FINAL_TRY = 0x20000 };
static struct list { unsigned char version[2]; word (*call[68])(word, word, word, word, word); } real, own;

static int asked(const char *file) { return access(file, F_OK) == 0; }

static void note(const char *call) {
    FILE *calls = fopen("calls", "a");
    fprintf(calls, "%s\n", call);
    fclose(calls);
}

static word initialize(word a, word b, word c, word d, word e) {
    note("initialize");
    return real.call[INITIALIZE](a, b, c, d, e);
}

static word login(word a, word b, word c, word d, word e) {
    note("login");
    return real.call[LOGIN](a, b, c, d, e);
}

static word token_info(word a, word info, word c, word d, word e) {
    word result = real.call[TOKEN_INFO](a, info, c, d, e);
    if (asked("final-try")) *(word *)(info + FLAGS) |= FINAL_TRY;
    return result;
}

static word sign(word a, word b, word c, word signature, word e) {
    if (asked("hang")) note("hang");
    while (asked("hang")) usleep(10000);
    word result = real.call[SIGN](a, b, c, signature, e);
    if (signature && asked("corrupt")) ((unsigned char *)signature)[9] ^= 1;
    return result;
}

word C_GetFunctionList(struct list **out) {
    word (*get)(struct list **) = dlsym(dlopen(REAL_MODULE, RTLD_NOW), "C_GetFunctionList");
    word result = get(out);
    own = real = **out;
    own.call[INITIALIZE] = initialize;
    own.call[LOGIN] = login;
    own.call[TOKEN_INFO] = token_info;
    own.call[SIGN] = sign;
    *out = &own;
    return result;
}

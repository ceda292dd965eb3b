/* Symbols that the program may offer to us. Those that we offer to it have the visibility
 * "default", which the build turns into an export on Windows too. */
#ifndef CG_SYSTEM_LINKING_H
#define CG_SYSTEM_LINKING_H

#include "system/libraries.h"

/* CG_OPTIONAL declares such a symbol, and CG_ADDRESS_OF gives its address or NULL. Only a weak
 * reference makes a Unix linker export it from the program, and a DLL can have none. */
#ifdef _WIN32
#define CG_OPTIONAL extern
#define CG_ADDRESS_OF(name) ((__typeof__(&name))cg_global_symbol(#name))
#else
#define CG_OPTIONAL extern __attribute__((weak, visibility("default")))
#define CG_ADDRESS_OF(name) (&name)
#endif

#endif

/* Windows' own header, at the level of Windows 10, and what the files here share. */
#ifndef CG_SYSTEM_WINDOWS_API_H
#define CG_SYSTEM_WINDOWS_API_H

#undef _WIN32_WINNT
#define _WIN32_WINNT 0x0a00 /* NOLINT(*-reserved-identifier,cert-dcl*) */
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* From now on FreeLibrary leaves our code in place, since a thread or a callback may be in it. */
void cg_stay_loaded(void);

#endif

# Small workloads for the end-to-end tests: Python takes a second to start in the emulated guest.
# Static, so that a trace of one holds nothing but what it did on purpose.
OUT ?= ../../../build/programs
FLAGS = -std=gnu17 -D_GNU_SOURCE -O1 -Wall -Wextra -Werror

PROGRAMS = $(filter-out scarce,$(basename $(wildcard *.c))) filecalls32 netcall32 powers32 scarce.so

all: $(addprefix $(OUT)/,$(PROGRAMS))

$(OUT)/%: %.c program.h Makefile | $(OUT)
	gcc $(FLAGS) -static -o $@ $<

$(OUT)/%32: %.c program.h Makefile | $(OUT)
	gcc $(FLAGS) -static -m32 -idirafter /usr/include/x86_64-linux-gnu -o $@ $<

$(OUT)/%.so: %.c Makefile | $(OUT)
	gcc $(FLAGS) -shared -fPIC -static-libgcc -o $@ $<

$(OUT)/mishap $(OUT)/scarce.so: mishap.h

$(OUT):
	mkdir -p $@

/* By this text tagwire-run tells these libraries from MPICH's, whose names they have. */
__attribute__((used)) static const char mark[] = "MPICH's interface to libtagwire.so";

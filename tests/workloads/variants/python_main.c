/* A Python whose interpreter is in libpython. One declaration serves every version. */
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
	return Py_BytesMain(argc, argv);
}

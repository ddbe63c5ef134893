import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Two leaks through one native call. Each line of input is a number of rounds. */
public class Leaks {
    static final List<ByteBuffer> kept = new ArrayList<>();

    static void upload() {
        kept.add(ByteBuffer.allocateDirect(1208)); // upload
    }

    static void thumbnail() {
        kept.add(ByteBuffer.allocateDirect(1216)); // thumbnail
    }

    static void handle() {
        upload(); // calls upload
        thumbnail(); // calls thumbnail
    }

    static void serve(int rounds) {
        for (int i = 0; i < rounds; i++)
            handle(); // calls handle
    }

    public static void main(String[] args) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;) {
            serve(Integer.parseInt(line)); // calls serve
            System.out.println("holding " + kept.size());
        }
    }
}

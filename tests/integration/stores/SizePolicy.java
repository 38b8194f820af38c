import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Caps records at 8 MiB, as hosted brokers do. */
public class SizePolicy implements CreateTopicPolicy, AlterConfigPolicy {
    public void validate(CreateTopicPolicy.RequestMetadata request) {
        check(request.configs());
    }

    public void validate(AlterConfigPolicy.RequestMetadata request) {
        check(request.configs());
    }

    private void check(Map<String, String> configs) {
        String size = configs.get("max.message.bytes");
        if (size != null && Long.parseLong(size) > 8 << 20) {
            throw new PolicyViolationException("max.message.bytes must not exceed 8388608");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
